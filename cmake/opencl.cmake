# The OpenCL device. It asks drivers for OpenCL 1.2 only.
find_package(OpenCL REQUIRED)
find_package(CLBlast REQUIRED)

file(GLOB opencl_sources CONFIGURE_DEPENDS primitiv/devices/opencl/*.cc)
target_sources(primitiv_objects PRIVATE ${opencl_sources})
target_link_libraries(primitiv_objects PUBLIC OpenCL::OpenCL clblast)
