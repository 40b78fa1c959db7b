// SGEMM by fragment shader, in blocks that fit a texture. kernels/matmul/fragment_shader.glsl describes the layout of
// the textures.
#include "primitiv/devices/opengl/gles_engine.h"

#include "primitiv/base/require.h"
#include "primitiv/base/rounding.h"
#include "primitiv/devices/blas_operand.h"
#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/opengl/context.h"

namespace primitiv::devices::opengl {
namespace {

using detail::BlasOperand;
using u32 = std::uint32_t;

/// Of the blocks that matrices are cut into. It keeps each draw short, as a desktop's watchdog demands.
constexpr u32 LONGEST_SIDE = 1024;
// One triangle that covers the target.
constexpr const char *VERTEX_SHADER =
    "#version 300 es\n"
    "void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0.0, 1.0); }\n";
constexpr GLenum TARGETS[] = {GL_COLOR_ATTACHMENT0, GL_COLOR_ATTACHMENT1, GL_COLOR_ATTACHMENT2, GL_COLOR_ATTACHMENT3};

class GlesEngine : public detail::BlasEngine {
 public:
  explicit GlesEngine(bool tiled) : lanes_(tiled ? 4 : 1) {
    context_.call("preparing the product", [&] {
      const bool is_3_2 = context_.integer(GL_MAJOR_VERSION) * 10 + context_.integer(GL_MINOR_VERSION) >= 32;
      PRIMITIV_REQUIRE(is_3_2 || context_.extensions.contains("GL_EXT_color_buffer_float"),
                       "gles: {} cannot render to float textures: it lacks GL_EXT_color_buffer_float",
                       context_.renderer);
      side_ = static_cast<u32>(std::min<std::int64_t>(
          {LONGEST_SIDE, context_.integer(GL_MAX_TEXTURE_SIZE), context_.integer(GL_MAX_RENDERBUFFER_SIZE)}));
      const std::string shader =
          fmt::format("#version 300 es\n#define LANES {}\n{}", lanes_, gpu::kernel_file("matmul/fragment_shader.glsl"));
      program_ = context_.link({{GL_VERTEX_SHADER, VERTEX_SHADER}, {GL_FRAGMENT_SHADER, shader}});
      gl_.UseProgram(program_);
      gl_.Uniform1i(uniform("b"), 1);
      gl_.Uniform1i(uniform("c"), 2);
      GLuint framebuffer = 0;
      gl_.GenFramebuffers(1, &framebuffer);
      gl_.BindFramebuffer(GL_FRAMEBUFFER, framebuffer);
      gl_.DrawBuffers(static_cast<GLsizei>(lanes_), TARGETS);
    });
  }

  std::string description() const override { return "OpenGL ES fragment shaders: " + context_.renderer; }

  void load(const detail::Sgemm &call) override {
    context_.call("loading the matrices", [&] {
      call_ = call;
      release();
      upload(a_, BlasOperand::a_of(call), call.m);
      upload(b_, BlasOperand::b_of(call), call.n);
      for_each_block([&](const Block &block) {
        std::vector<float> texels(call.beta != 0 ? std::size_t{block.width} * block.height * lanes_ * lanes_ : 0);
        for (u32 j = 0; j < block.columns && call.beta != 0; ++j) {
          const std::size_t line = std::size_t{j % lanes_} * block.height + j / lanes_;
          std::copy_n(block.c + j * call.ldc, block.rows, &texels[line * block.width * lanes_]);
        }
        add_texture(c_[0], GL_TEXTURE_2D_ARRAY, block.width, block.height, texels);
        add_texture(c_[1], GL_TEXTURE_2D_ARRAY, block.width, block.height, {});
      });
    });
  }

  // A block of C goes back and forth between its two textures, once for each block of k.
  void multiply() override {
    context_.call("a product", [&] {
      gl_.Uniform1f(uniform("alpha"), call_.alpha);
      for_each_block([&](const Block &block) {
        gl_.Viewport(0, 0, static_cast<GLsizei>(block.width), static_cast<GLsizei>(block.height));
        for (u32 k = 0; k < blocks(call_.k); ++k) {
          bind(0, GL_TEXTURE_2D, a_[block.i * blocks(call_.k) + k]);
          bind(1, GL_TEXTURE_2D, b_[block.j * blocks(call_.k) + k]);
          bind(2, GL_TEXTURE_2D_ARRAY, c_[k % 2][block.number]);
          attach(c_[(k + 1) % 2][block.number]);
          gl_.Uniform1i(uniform("depth"), static_cast<GLint>(extent(call_.k, k)));
          gl_.Uniform1f(uniform("beta"), k == 0 ? call_.beta : 1);
          gl_.DrawArrays(GL_TRIANGLES, 0, 3);
          gl_.Flush();
        }
      });
    });
  }

  void wait() override {
    context_.call("a product", [&] { gl_.Finish(); });
  }

  // OpenGL ES promises to read floats only as RGBA.
  void store() override {
    wait();
    context_.call("reading the result", [&] {
      for_each_block([&](const Block &block) {
        attach(c_[blocks(call_.k) % 2][block.number]);
        std::vector<float> texels(std::size_t{block.width} * block.height * 4);
        for (u32 layer = 0; layer < lanes_; ++layer) {
          gl_.ReadBuffer(TARGETS[layer]);
          gl_.ReadPixels(0, 0, static_cast<GLsizei>(block.width), static_cast<GLsizei>(block.height), GL_RGBA, GL_FLOAT,
                         texels.data());
          const GLenum error = gl_.GetError();
          PRIMITIV_REQUIRE(error == GL_NO_ERROR, "gles: reading failed on {}: {:#x}", context_.renderer, error);
          for (std::size_t j = layer, stride = 4 / lanes_; j < block.columns; j += lanes_) {
            const float *line = &texels[j / lanes_ * block.width * 4];
            for (u32 i = 0; i < block.rows; ++i) block.c[i + j * call_.ldc] = line[i * stride];
          }
        }
      });
      release();
    });
  }

 private:
  /// Block (i, j) of C.
  struct Block {
    u32 number, i, j, rows, columns;
    u32 width, height;  ///< In fragments.
    float *c;
  };

  u32 blocks(u32 size) const { return divide_up(size, side_); }
  u32 extent(u32 size, u32 block) const { return std::min(side_, size - block * side_); }
  u32 texels_for(u32 floats) const { return divide_up(floats, lanes_); }
  GLint uniform(const char *name) const { return gl_.GetUniformLocation(program_, name); }

  void for_each_block(const std::function<void(const Block &)> &visit) const {
    for (u32 j = 0, number = 0; j < blocks(call_.n); ++j) {
      for (u32 i = 0; i < blocks(call_.m); ++i) {
        const u32 rows = extent(call_.m, i), columns = extent(call_.n, j);
        visit({number++, i, j, rows, columns, texels_for(rows), texels_for(columns),
               call_.c + (i + j * call_.ldc) * side_});
      }
    }
  }

  void bind(GLenum unit, GLenum kind, GLuint texture) const {
    gl_.ActiveTexture(GL_TEXTURE0 + unit);
    gl_.BindTexture(kind, texture);
  }

  void attach(GLuint texture) const {
    for (GLint layer = 0; layer < static_cast<GLint>(lanes_); ++layer) {
      gl_.FramebufferTextureLayer(GL_FRAMEBUFFER, TARGETS[layer], texture, 0, layer);
    }
  }

  void add_texture(std::vector<GLuint> &list, GLenum kind, u32 width, u32 height, const std::vector<float> &texels) {
    gl_.GenTextures(1, &list.emplace_back());
    gl_.BindTexture(kind, list.back());
    for (const GLenum filter : {GL_TEXTURE_MIN_FILTER, GL_TEXTURE_MAG_FILTER})
      gl_.TexParameteri(kind, filter, GL_NEAREST);
    const GLint stored = lanes_ == 4 ? GL_RGBA32F : GL_R32F;
    const GLenum given = lanes_ == 4 ? GL_RGBA : GL_RED;
    const auto x = static_cast<GLsizei>(width), y = static_cast<GLsizei>(height);
    const float *data = texels.empty() ? nullptr : texels.data();
    if (kind == GL_TEXTURE_2D) return gl_.TexImage2D(kind, 0, stored, x, y, 0, given, GL_FLOAT, data);
    gl_.TexImage3D(kind, 0, stored, x, y, static_cast<GLsizei>(lanes_), 0, given, GL_FLOAT, data);
  }

  void upload(std::vector<GLuint> &list, const BlasOperand &operand, u32 size) {
    for (u32 i = 0; i < blocks(size); ++i) {
      for (u32 k = 0; k < blocks(call_.k); ++k) {
        const u32 width = texels_for(extent(size, i)), depth = extent(call_.k, k);
        std::vector<float> texels(std::size_t{width} * lanes_ * depth);
        operand.from(i * side_, k * side_).pack(extent(size, i), depth, texels.data(), width * lanes_);
        add_texture(list, GL_TEXTURE_2D, width, depth, texels);
      }
    }
  }

  void release() {
    for (std::vector<GLuint> *list : {&a_, &b_, &c_[0], &c_[1]}) {
      gl_.DeleteTextures(static_cast<GLsizei>(list->size()), list->data());
      list->clear();
    }
  }

  Context context_{{ES_3_0}};
  const Gl &gl_ = context_.gl;
  const u32 lanes_;
  u32 side_ = 0;
  GLuint program_ = 0;
  detail::Sgemm call_ = {};
  std::vector<GLuint> a_, b_, c_[2];
};

}  // namespace

std::unique_ptr<detail::BlasEngine> make_gles_engine(bool tiled) { return std::make_unique<GlesEngine>(tiled); }

}  // namespace primitiv::devices::opengl
