# The Eigen device. Its kernels.cc is compiled once for each instruction set, and all else for the baseline.
# Asking for a version would rule out every later major one.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "primitiv needs Eigen 3.4 or later, found ${Eigen3_VERSION} in ${Eigen3_DIR}")
endif()
get_target_property(eigen_headers Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(primitiv_objects SYSTEM PRIVATE ${eigen_headers})

set(eigen_folder ${PROJECT_SOURCE_DIR}/primitiv/devices/eigen)
file(GLOB eigen_sources CONFIGURE_DEPENDS ${eigen_folder}/*.cc)
target_sources(primitiv_objects PRIVATE ${eigen_sources})
# Clang warns of each such loop that a sanitizer keeps it from vectorising.
set_property(SOURCE ${eigen_folder}/view_walk.cc PROPERTY COMPILE_OPTIONS -fopenmp-simd
                                                       $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)

# Kernels are optimised in every build type, so that no inline function is left for the linker to share.
# Their unrolled loops would take minutes to compile with checks for undefined behaviour.
function(eigen_kernels source isa)
  set_property(SOURCE ${source} PROPERTY COMPILE_DEFINITIONS PRIMITIV_ISA=${isa} PRIMITIV_ISA_NAME="${isa}"
               PRIMITIV_KERNELS=${isa}_kernels Eigen=primitiv_eigen_${isa} EIGEN_NO_DEBUG)
  set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -O2 -fno-sanitize=undefined -Wno-ignored-attributes ${ARGN})
endfunction()
eigen_kernels(${eigen_folder}/kernels.cc baseline)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # Every processor with AVX2 and FMA has F16C too.
  set(avx2_options -mavx2 -mfma -mf16c)
  set(avx512_options ${avx2_options} -mavx512f -mavx512dq -mavx512vl)
  foreach(isa avx2 avx512)
    set(source ${PROJECT_BINARY_DIR}/eigen/kernels_${isa}.cc)
    file(CONFIGURE OUTPUT ${source} CONTENT "#include \"primitiv/devices/eigen/kernels.cc\"  // NOLINT\n")
    target_sources(primitiv_objects PRIVATE ${source})
    eigen_kernels(${source} ${isa} ${${isa}_options})
  endforeach()
  set_property(SOURCE ${eigen_folder}/device.cc PROPERTY COMPILE_DEFINITIONS PRIMITIV_X86_KERNELS)
endif()

# A weak function whose name lacks the instruction set could replace the baseline's copy and crash older processors.
if(PRIMITIV_BUILD_TESTS AND DEFINED avx2_options)
  add_test(NAME EigenKernels.ShareNoCode COMMAND_EXPAND_LISTS
           COMMAND sh -c [["$0" "$@" > kernel_symbols && ! grep ' W ' kernel_symbols | grep -v avx]] ${CMAKE_NM}
                   "$<FILTER:$<TARGET_OBJECTS:primitiv_objects>,INCLUDE,kernels_avx>")
endif()
