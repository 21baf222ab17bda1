# The lessons write their pictures where they run, so they get a folder of their own.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/course)

# They spend their time in the library, and unoptimized they compile several times faster.
add_library(stepgrad_course OBJECT course.cpp)
stepgrad_set_options(stepgrad_course)
target_compile_options(stepgrad_course PUBLIC -O0)
target_link_libraries(stepgrad_course PUBLIC stepgrad::stepgrad)
# A compiler cache saves more, and cannot cache what uses a precompiled header.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(stepgrad_course PRIVATE course.hpp)
endif()

add_custom_target(course)
file(GLOB lessons CONFIGURE_DEPENDS [0-9][0-9]_*.cpp)
foreach(source ${lessons})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  stepgrad_set_options(${name})
  target_link_libraries(${name} PRIVATE stepgrad_course)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${name} REUSE_FROM stepgrad_course)
  endif()
  add_dependencies(course ${name})
endforeach()
configure_file(09_device.c ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/09_device.c COPYONLY)
