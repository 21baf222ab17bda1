cmake_minimum_required(VERSION 3.25)
project(stepgrad VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Autodiff for quantization-aware training")

option(STEPGRAD_BUILD_TESTS "Build the test suite, and the examples" ${PROJECT_IS_TOP_LEVEL})
option(STEPGRAD_BUILD_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(STEPGRAD_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(cmake/dependencies.cmake)
include(cmake/library.cmake)

if(STEPGRAD_BUILD_EXAMPLES OR STEPGRAD_BUILD_TESTS)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(STEPGRAD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
