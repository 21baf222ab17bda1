stepgrad_add_program(stepgrad-shakespeare ${CMAKE_CURRENT_SOURCE_DIR} options.cpp)
