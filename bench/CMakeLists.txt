stepgrad_add_program(stepgrad-bench ${CMAKE_CURRENT_SOURCE_DIR} main.cpp nlohmann_json::nlohmann_json)

stepgrad_add_program(stepgrad-toolkit ${CMAKE_CURRENT_SOURCE_DIR}/toolkit main.cpp)
target_sources(stepgrad-toolkit PRIVATE measure.cpp ${PROJECT_SOURCE_DIR}/examples/demo/fashion_mnist.cpp)

stepgrad_add_program(stepgrad-sweep ${CMAKE_CURRENT_SOURCE_DIR}/sweep main.cpp nlohmann_json::nlohmann_json)
