# Headers sit beside their sources. Links in the build tree give them their installed names:
# <stepgrad/nn.hpp> and <stepgrad/nn/module/module.hpp>.
set(stepgrad_include_dir ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${stepgrad_include_dir}/stepgrad)
foreach(layer core nn quant)
  set(link ${stepgrad_include_dir}/stepgrad/${layer})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${link} SYMBOLIC)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer}/${layer}.hpp ${link}.hpp SYMBOLIC)
endforeach()

# The flags of all our own code. Contraction would make a * b + c round differently from one
# compiler and processor to the next.
function(stepgrad_set_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -Wno-unknown-pragmas -ffp-contract=off $<$<BOOL:${STEPGRAD_WERROR}>:-Werror>)
  # GCC 12 sees an overlap that cannot happen in "text" + std::string.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
  # Clang 19 blames its callers for a deprecated call inside libstdc++ 12's std::stable_sort.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp nn/*.cpp quant/*.cpp)
set(kernel_sources ${sources})
list(FILTER sources EXCLUDE REGEX "\\.simd\\.cpp$")
list(FILTER kernel_sources INCLUDE REGEX "\\.simd\\.cpp$")

add_library(stepgrad STATIC ${sources})
add_library(stepgrad::stepgrad ALIAS stepgrad)
stepgrad_set_options(stepgrad)
set_target_properties(stepgrad PROPERTIES POSITION_INDEPENDENT_CODE ON)
# A project that takes this one in may name no build type, which would leave it unoptimized.
target_compile_options(stepgrad PRIVATE -fno-semantic-interposition $<$<CONFIG:>:-O2>)
target_include_directories(stepgrad PUBLIC $<BUILD_INTERFACE:${stepgrad_include_dir}>)
target_include_directories(stepgrad SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(stepgrad PRIVATE fmt::fmt ZLIB::ZLIB utf8proc::utf8proc
                      $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> $<BUILD_INTERFACE:xtensor>)
if(OpenMP_CXX_FOUND)
  target_link_libraries(stepgrad PRIVATE OpenMP::OpenMP_CXX)
endif()

# Most of a source's time goes to the standard headers, so each folder is compiled as one.
set_target_properties(stepgrad PROPERTIES UNITY_BUILD ${STEPGRAD_UNITY} UNITY_BUILD_MODE GROUP)
foreach(source ${sources})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${source})
  cmake_path(REMOVE_FILENAME folder)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()

# Compiles every .simd.cpp file for one instruction set. See core/simd/simd.hpp for the renaming.
# Kernels are optimized in every build type: unoptimized, they would call shared inline functions.
function(stepgrad_add_isa isa)
  set(target stepgrad_${isa})
  string(TOUPPER ${isa} upper)
  add_library(${target} OBJECT ${kernel_sources})
  stepgrad_set_options(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${stepgrad_include_dir})
  target_link_libraries(${target} PRIVATE xsimd)
  target_compile_definitions(${target} PRIVATE STEPGRAD_ISA_${upper} xsimd=xsimd_${isa} simd=simd_${isa})
  target_compile_options(${target} PRIVATE -O2 -fno-exceptions ${ARGN})
  target_sources(stepgrad PRIVATE $<TARGET_OBJECTS:${target}>)
  set_property(TARGET stepgrad APPEND PROPERTY STEPGRAD_ISAS ${isa})
endfunction()

stepgrad_add_isa(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  stepgrad_add_isa(avx2 -mavx2 -mfma)
  # GCC 12 warns about the undefined registers inside its own AVX-512 intrinsics.
  stepgrad_add_isa(avx512 -mavx2 -mfma -mavx512f -mavx512cd -mavx512bw -mavx512dq -mavx512vl
                   -mavx512vnni -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()
