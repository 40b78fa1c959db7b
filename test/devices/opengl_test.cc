// What is particular to the OpenGL device: its own mathematics, its limits, and its context.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENGL
#include <cmath>
#include <thread>

#include "primitiv/blas.h"
#include "primitiv/devices/opengl/backend.h"
#include "primitiv/devices/opengl/context.h"
#include "primitiv/runtime/runtime.h"
#include "test/support/tables.h"

namespace primitiv::test {
namespace {

using namespace devices::opengl;

class WithOpenGL : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, WithOpenGL, ::testing::Values("opengl", "opengl:es", "opengl:minimal"), OnDevice::name_of);

/// For what depends on the limits or on no API at all.
class WithMinimalOpenGL : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, WithMinimalOpenGL, ::testing::Values("opengl:minimal"), OnDevice::name_of);

/// Each normal power of two with both signs and several fractions, ordinary numbers, and the special ones.
Floats all_kinds_of_floats() {
  Floats x = random_floats(2000, 1, -12, 12);
  for (const float y : random_floats(500, 2, -100, 100)) x.push_back(y);
  for (int exponent = -125; exponent < 128; ++exponent) {
    for (const float y : random_floats(8, exponent + 200, 1, 2))
      x.push_back(std::ldexp(x.size() % 2 ? y : -y, exponent));
  }
  x.insert(x.end(), {0.0F, -0.0F, 1, -1, 3.14159274F, 1.57079637F, 88.7F, 88.8F, INF, -INF, NOT_A_NUMBER});
  return x;
}

/// In units of 2^-23 of the exact value. Results below the normal range may be 0.
double error_of(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded) || std::isnan(actual)) return std::isnan(rounded) == std::isnan(actual) ? 0 : INF;
  if (actual == rounded || (std::abs(exact) < 0x1p-126 && std::abs(actual) <= 0x1p-126F)) return 0;
  return std::isinf(rounded) ? INF : std::abs(actual / exact - 1) * 0x1p23;
}

TEST_P(WithOpenGL, FunctionsAreAccurateEverywhere) {
  const Floats x = all_kinds_of_floats();
  const auto check = [&](const char *name, Tensor (*function)(const Tensor &), double (*exact)(double)) {
    const Floats y = function(tensor({static_cast<u32>(x.size())}, x)).to_vector();
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(error_of(y[i], exact(x[i])), 4) << name << "(" << x[i] << ") gave " << y[i];
    }
  };
#define CHECK(name) check(#name, F::name<Tensor>, [](double v) { return std::name(v); })
  CHECK(sqrt), CHECK(exp), CHECK(expm1), CHECK(log), CHECK(log1p);
  CHECK(sin), CHECK(cos), CHECK(tan), CHECK(tanh), CHECK(erf);
}

TEST_P(WithOpenGL, PowersAndQuotientsFollowC) {
  Floats values = random_floats(30, 3, 0, 9), x, y;
  values.insert(values.end(),
                {0.0F, -0.0F, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 7, -7, 1e30F, 1e-30F, INF, -INF, NOT_A_NUMBER});
  for (const float first : values) {
    x.insert(x.end(), values.size(), first);
    y.insert(y.end(), values.begin(), values.end());
  }
  const Shape shape{static_cast<u32>(x.size())};
  const Floats powers = F::pow(tensor(shape, x), tensor(shape, y)).to_vector();
  const Floats quotients = (tensor(shape, x) / tensor(shape, y)).to_vector();
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double allowed = 4 + (std::abs(y[i]) < 100 ? std::abs(y[i]) : 0);
    ASSERT_LE(error_of(powers[i], std::pow(double{x[i]}, y[i])), allowed)
        << x[i] << "^" << y[i] << " gave " << powers[i];
    ASSERT_LE(error_of(quotients[i], double{x[i]} / y[i]), 2) << x[i] << " / " << y[i] << " gave " << quotients[i];
  }
}

TEST_P(WithOpenGL, NotANumberSurvives) {
  const Tensor x = tensor({2, 2}, {1, NOT_A_NUMBER, NOT_A_NUMBER, -1});
  EXPECT_TRUE(near(F::relu(x), {1, NOT_A_NUMBER, NOT_A_NUMBER, 0}));
  EXPECT_TRUE(near(F::max(x, 0), {NOT_A_NUMBER, NOT_A_NUMBER}));
  EXPECT_TRUE(near(F::min(x, 1), {NOT_A_NUMBER, NOT_A_NUMBER}));
}

// Whole numbers add up exactly, so that one lost turn of a loop would show.
TEST_P(WithOpenGL, LongLoopsRunToTheirEnd) {
  constexpr u32 LENGTH = 156800;
  const Floats ones(LENGTH, 1);
  EXPECT_EQ(F::sum(tensor({LENGTH}, ones), 0).to_float(), LENGTH);
  EXPECT_EQ(F::matmul(tensor({1, LENGTH}, ones), tensor({LENGTH}, ones)).to_float(), LENGTH);
  for (const bool deterministic : {false, true}) {
    device().set_deterministic(deterministic);
    EXPECT_EQ(gradient_of([](const Node &x) { return F::pick(x, Ids(LENGTH, 1), 0); }, {3}, {1, 2, 3}),
              Floats({0, LENGTH, 0}));
  }
}

TEST_P(WithOpenGL, ConvolutionTakesBiasAndActivationInOneLaunch) {
  const Form layer =
      FORM(F::lrelu(F::conv2d(x[0], x[1], 1, 0, 2, 1, 1, 1) + F::broadcast(F::broadcast(x[2], 0, 4), 1, 4)));
  const std::vector<Shape> shapes{Shape({7, 5, 2}, 3), {3, 2, 2, 5}, {1, 1, 5}};
  expect_agreement_with_naive({{layer, shapes}});
  Tensors arguments;
  for (const Shape &shape : shapes) arguments.push_back(tensor(shape, random_floats(shape.size(), 1)));
  device().wait();
  const std::uint64_t before = device().statistics().launches;
  const Tensor y = layer.on_tensors(arguments);
  device().wait();
  EXPECT_EQ(device().statistics().launches - before, 1U);
}

TEST_P(WithMinimalOpenGL, ALoopMayHaveMoreGroupsThanADispatch) {
  constexpr u32 SIZE = 65535 * 128 + 3;
  const Floats x = counting(SIZE, 0);
  const std::uint64_t before = device().statistics().launches;
  EXPECT_TRUE((tensor({SIZE}, x) + 1).to_vector() == counting(SIZE, 1));
  EXPECT_EQ(device().statistics().launches - before, 2U);
}

TEST_P(WithMinimalOpenGL, ATensorAboveTheLargestBufferIsAnError) {
  EXPECT_ERROR(F::random::uniform<Tensor>({(1 << 25) + 32}, 0, 1).to_vector(), "out of memory");
  EXPECT_TRUE(near(tensor({2}, {1, 2}) + 1, {2, 3}));
}

class Limited : public Device {
 public:
  Limited(const std::shared_ptr<Connection> &connection, const Hardware &hardware)
      : Device(plan::make_runtime(make_backend(connection, hardware))) {}
  DeviceType type() const override { return DeviceType::OPENGL; }
};

TEST_P(WithMinimalOpenGL, WorkIsSplitIntoDispatchesAndRounds) {
  Limited limited(std::make_shared<Connection>(std::vector{ES_3_1}), {.groups = 2, .longest_loop = 40, .units = 2});
  limited.set_deterministic(true);
  Device::set_default(limited);
  expect_agreement_with_naive({
      {FORM(F::matmul(x[0], x[1])), {{70, 333}, {333, 45}}},
      {FORM(F::softmax(x[0], 1)), {{90, 101}}},
      {FORM(F::pick(x[0], random_ids(101, 1, 3), 1)), {{300, 3}}},
  });
}

TEST_P(WithMinimalOpenGL, EveryTileIsRight) {
  const auto connection = std::make_shared<Connection>(std::vector{DESKTOP_4_3, ES_3_1});
  Hardware hardware = Hardware::of(*connection, false);
  hardware.units = 1;
  Limited limited(connection, hardware);
  Device::set_default(limited);
  // With its two gradients, each product is an NN, an NT and a TN.
  const Form product = FORM(F::matmul(x[0], x[1]));
  expect_agreement_with_naive({{product, {{252, 244}, {244, 250}}},
                               {product, {{191, 61}, {61, 189}}},
                               {product, {{500, 15}, {15, 14}}},
                               {product, {Shape({30, 92}, 2), Shape({92, 31}, 2)}}});
  // With one unit k is not shared out, so the largest tile's loop is as long as it may be.
  const Floats ones(128 * 8200, 1);
  EXPECT_TRUE(F::matmul(tensor({128, 8200}, ones), tensor({8200, 128}, ones)).to_vector() == Floats(128 * 128, 8200));
}

TEST_P(WithMinimalOpenGL, TheApplicationsContextIsLeftAlone) {
  Context application({ES_3_1});
  application.call("the application's work", [&] {
    const auto current = reinterpret_cast<PFNEGLGETCURRENTCONTEXTPROC>(egl().GetProcAddress("eglGetCurrentContext"));
    EGLContext own = current();
    GLuint buffer = 0;
    application.gl.GenBuffers(1, &buffer);
    application.gl.BindBuffer(GL_SHADER_STORAGE_BUFFER, buffer);
    {
      devices::OpenGL other;
      EXPECT_TRUE(near(other.new_tensor_by_vector({2}, {1, 2}) + 1, {2, 3}));
      EXPECT_EQ(current(), own);
    }
    EXPECT_EQ(current(), own);
    EXPECT_EQ(application.integer(GL_SHADER_STORAGE_BUFFER_BINDING), buffer);
  });
}

TEST_P(WithMinimalOpenGL, ThreadsShareADeviceAndTensorsOutliveIt) {
  Tensor kept[2];
  {
    devices::OpenGL shared;
    const auto work = [&](int i) {
      kept[i] = shared.new_tensor_by_vector({5000}, counting(5000));
      for (int step = 0; step < 50; ++step) ASSERT_EQ((kept[i] = kept[i] + 1).to_vector()[0], step + 2);
    };
    std::jthread first(work, 0), second(work, 1);
  }
}

TEST_P(WithMinimalOpenGL, ABrokenShaderShowsItsLog) {
  Context context({ES_3_1});
  const std::string source = "#version 310 es\nlayout(local_size_x = 1) in;\nvoid main() { undeclared = 1; }";
  EXPECT_ERROR(context.call("building", [&] { context.link({{GL_COMPUTE_SHADER, source}}); }), "undeclared = 1");
}

// Each of these runs in a new process.
TEST_P(WithMinimalOpenGL, AProgramMayExitWithWorkInFlight) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    static Tensor global;
    static devices::OpenGL own;
    global = own.new_tensor_by_vector({5000}, counting(5000)) + 1;
    own.wait();
    global = global + own.new_tensor_by_vector({5000}, counting(5000));
    std::exit(0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

// The handler stands for the static objects of a driver's compiler, which are made after the context.
TEST(OpenGLContext, HasRunItsCommandsBeforeExitDestroysAnything) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  try {
    const devices::opengl::Context context({devices::opengl::ES_3_0});
  } catch (const Error &error) {
    GTEST_SKIP() << error.what();
  }
  const auto run = [] {
    static std::atomic<bool> has_run = false;
    static devices::opengl::Context context({devices::opengl::ES_3_0});
    const int status = std::atexit([] { std::_Exit(has_run ? 0 : 1); });
    context.post([] {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      has_run = true;
    });
    std::exit(2 + status);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

[[noreturn]] void report_failure_of(const char *engine) {
  try {
    const Blas blas(engine);
  } catch (const Error &error) {
    std::fputs(error.what(), stderr);
  }
  std::exit(0);
}

TEST(WithoutOpenGL, TheErrorSaysWhatToInstall) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const char *engine : {"opengl", "gles"}) {
    EXPECT_EXIT((setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json", 1), report_failure_of(engine)),
                ::testing::ExitedWithCode(0), "install");
  }
}

TEST_P(WithMinimalOpenGL, GlesNeedsFloatTargets) {
  if (device().description().find("llvmpipe") == std::string::npos) GTEST_SKIP() << "only Mesa can hide an extension";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The child inherits them.
  setenv("MESA_EXTENSION_OVERRIDE", "-GL_EXT_color_buffer_float", 1);
  setenv("MESA_GLES_VERSION_OVERRIDE", "3.1", 1);
  EXPECT_EXIT(report_failure_of("gles"), ::testing::ExitedWithCode(0), "cannot render to float textures");
  unsetenv("MESA_EXTENSION_OVERRIDE");
  unsetenv("MESA_GLES_VERSION_OVERRIDE");
}

}  // namespace
}  // namespace primitiv::test
#endif
