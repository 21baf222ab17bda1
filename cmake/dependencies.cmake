include(FetchContent)

# Builds one release of a GitHub project along with ours.
function(stepgrad_download name repository tag)
  message(STATUS "${name} is not installed: downloading ${repository} ${tag}")
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                       GIT_SHALLOW ON SYSTEM ${ARGN})
  FetchContent_MakeAvailable(${name})
endfunction()

# The installed package if there is one, else a pinned download.
macro(stepgrad_require name repository tag)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    stepgrad_download(${name} ${repository} ${tag})
  endif()
endmacro()

find_package(OpenMP)
find_package(ZLIB REQUIRED)
stepgrad_require(xsimd xtensor-stack/xsimd 14.2.0)
set(FMT_INSTALL ${STEPGRAD_INSTALL})  # The installed library links to it.
stepgrad_require(fmt fmtlib/fmt 12.2.0)
stepgrad_require(nlohmann_json nlohmann/json v3.12.0)

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
set(UTF8PROC_INSTALL ${STEPGRAD_INSTALL})
stepgrad_require(utf8proc JuliaStrings/utf8proc v2.11.3)
if(NOT TARGET utf8proc::utf8proc)
  add_library(utf8proc::utf8proc ALIAS utf8proc)
endif()

# xtensor needs the xtl of its own time, so both are installed or both are downloaded.
find_package(xtensor QUIET)
if(NOT xtensor_FOUND)
  stepgrad_download(xtl xtensor-stack/xtl 0.8.2)
  stepgrad_download(xtensor xtensor-stack/xtensor 0.27.1)
endif()

# protozero is headers alone, and installs no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
if(NOT PROTOZERO_INCLUDE_DIR)
  stepgrad_download(protozero mapbox/protozero v1.8.0 SOURCE_SUBDIR include)
  FetchContent_GetProperties(protozero)
  set(PROTOZERO_INCLUDE_DIR ${protozero_SOURCE_DIR}/include)
endif()

if(STEPGRAD_BUILD_EXAMPLES OR STEPGRAD_BUILD_TESTS)
  stepgrad_require(CLI11 CLIUtils/CLI11 v2.7.2)
endif()
if(STEPGRAD_BUILD_TESTS)
  stepgrad_require(Catch2 catchorg/Catch2 v3.16.0)
endif()
