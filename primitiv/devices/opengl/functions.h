// The entry points of EGL and OpenGL. They are looked up at run time, so that the library loads where there are none.
#pragma once

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>

// clang-format off
#define PRIMITIV_EGL_FUNCTIONS(F)                                                                                     \
  F(BindAPI) F(ChooseConfig) F(CreateContext) F(DestroyContext) F(GetDisplay) F(GetError) F(GetProcAddress)           \
  F(Initialize) F(MakeCurrent) F(QueryString) F(ReleaseThread)

// Desktop OpenGL has all of these too.
#define PRIMITIV_GL_FUNCTIONS(F)                                                                                      \
  F(ActiveTexture) F(AttachShader) F(BindBuffer) F(BindBufferBase) F(BindBufferRange) F(BindFramebuffer)              \
  F(BindTexture) F(BufferData) F(BufferSubData) F(ClientWaitSync) F(CompileShader) F(CopyBufferSubData)               \
  F(CreateProgram) F(CreateShader) F(DeleteBuffers) F(DeleteProgram) F(DeleteShader) F(DeleteSync) F(DeleteTextures)  \
  F(DrawArrays) F(DrawBuffers) F(FenceSync) F(Finish) F(Flush) F(FramebufferTextureLayer) F(GenBuffers)               \
  F(GenFramebuffers) F(GenTextures) F(GetError) F(GetInteger64v) F(GetIntegeri_v) F(GetProgramInfoLog)                \
  F(GetProgramiv) F(GetShaderInfoLog) F(GetString) F(GetStringi) F(GetUniformLocation) F(LinkProgram)                 \
  F(MapBufferRange) F(ReadBuffer) F(ReadPixels) F(ShaderSource) F(TexImage2D) F(TexImage3D) F(TexParameteri)          \
  F(Uniform1f) F(Uniform1i) F(UnmapBuffer) F(UseProgram) F(Viewport)
#define PRIMITIV_GL_COMPUTE_FUNCTIONS(F) F(DispatchCompute) F(MemoryBarrier)
// clang-format on

namespace primitiv::devices::opengl {

// NOLINTBEGIN(bugprone-macro-parentheses)
struct Egl {
#define PRIMITIV_MEMBER(name) decltype(&egl##name) name = nullptr;
  PRIMITIV_EGL_FUNCTIONS(PRIMITIV_MEMBER)
#undef PRIMITIV_MEMBER
};

struct Gl {
#define PRIMITIV_MEMBER(name) decltype(&gl##name) name = nullptr;
  PRIMITIV_GL_FUNCTIONS(PRIMITIV_MEMBER)
  PRIMITIV_GL_COMPUTE_FUNCTIONS(PRIMITIV_MEMBER)
#undef PRIMITIV_MEMBER
};
// NOLINTEND(bugprone-macro-parentheses)

/// These throw, and say what to install, if the library or one of its functions is missing.
const Egl &egl();
Gl load_gl(bool with_compute);

}  // namespace primitiv::devices::opengl
