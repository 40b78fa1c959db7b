// The macros that mark what each shared library exports. All else is hidden. A class or function needs its library's
// macro if an installed header declares it and the library defines it.
#pragma once

#ifndef _WIN32
#define PRIMITIV_EXPORT __attribute__((visibility("default")))
#define PRIMITIV_IMPORT PRIMITIV_EXPORT
#else
#include "primitiv/config.h"
#ifdef PRIMITIV_STATIC
#define PRIMITIV_EXPORT
#define PRIMITIV_IMPORT
#else
#define PRIMITIV_EXPORT __declspec(dllexport)
#define PRIMITIV_IMPORT __declspec(dllimport)
#endif
#endif

// CMake defines TARGET_EXPORTS while it compiles that target.
#ifdef primitiv_EXPORTS
#define PRIMITIV_API PRIMITIV_EXPORT
#else
#define PRIMITIV_API PRIMITIV_IMPORT
#endif

#ifdef primitiv_data_EXPORTS
#define PRIMITIV_DATA_API PRIMITIV_EXPORT
#else
#define PRIMITIV_DATA_API PRIMITIV_IMPORT
#endif

#ifdef primitiv_mpi_EXPORTS
#define PRIMITIV_MPI_API PRIMITIV_EXPORT
#else
#define PRIMITIV_MPI_API PRIMITIV_IMPORT
#endif
