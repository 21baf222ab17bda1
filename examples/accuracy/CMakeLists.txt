stepgrad_add_program(stepgrad-accuracy ${CMAKE_CURRENT_SOURCE_DIR} options.cpp)
target_sources(stepgrad-accuracy PRIVATE ../demo/fashion_mnist.cpp)
