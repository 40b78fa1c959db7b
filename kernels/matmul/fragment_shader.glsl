// A matrix product as a fragment shader, for OpenGL ES 3.0: alpha A B + beta C. A texel holds LANES floats, 4 or 1.
// Texel (x, k) of `a` has rows LANES * x... of column k, and that of `b` has columns LANES * x... of row k. Fragment
// (x, y) computes their LANES x LANES results, and layer j of `c` and of the target holds its column j.

precision highp float;
precision highp int;

uniform highp sampler2D a, b;
uniform highp sampler2DArray c;
uniform int depth;
uniform float alpha, beta;

layout(location = 0) out vec4 columns[LANES];

vec4 finished(vec4 sums, ivec2 at, int j) {
  return beta == 0.0 ? alpha * sums : alpha * sums + beta * texelFetch(c, ivec3(at, j), 0);
}

void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
  mat4 sums = mat4(0.0);
  for (int k = 0; k < depth; ++k) {
    sums += outerProduct(texelFetch(a, ivec2(at.x, k), 0), texelFetch(b, ivec2(at.y, k), 0));
  }
#if LANES == 1
  columns[0] = finished(sums[0].xxxx, at, 0);
#else
  columns[0] = finished(sums[0], at, 0);
  columns[1] = finished(sums[1], at, 1);
  columns[2] = finished(sums[2], at, 2);
  columns[3] = finished(sums[3], at, 3);
#endif
}
