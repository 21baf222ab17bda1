stepgrad_add_program(stepgrad-bench ${CMAKE_CURRENT_SOURCE_DIR} main.cpp nlohmann_json::nlohmann_json)
