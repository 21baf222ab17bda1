# The command's reader of saved models, with the parts of the command that it calls.
set(command_sources flags json_file models options quantization run_folder saved_model)
list(TRANSFORM command_sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/examples/command/\\0.cpp")
add_library(stepgrad_fuzz_command OBJECT ${command_sources})
target_link_libraries(stepgrad_fuzz_command PUBLIC stepgrad_zoo fmt::fmt nlohmann_json::nlohmann_json)

# One program for all the targets. The preset `sanitize` instruments everything for coverage, and
# that of the targets' own code would only distract the fuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(model_sources ../support/onnx_cases.cpp ../support/random_model.cpp)
add_executable(stepgrad-fuzz ${sources} ${model_sources} ../support/scratch.cpp)
set_source_files_properties(${model_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(stepgrad-fuzz PRIVATE ..)
target_link_libraries(stepgrad-fuzz PRIVATE stepgrad_fuzz_command ZLIB::ZLIB)
target_compile_options(stepgrad-fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
target_link_options(stepgrad-fuzz PRIVATE -fsanitize=fuzzer)

foreach(target stepgrad_fuzz_command stepgrad-fuzz)
  stepgrad_set_options(${target})
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
