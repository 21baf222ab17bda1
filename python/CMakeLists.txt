# The extension module. The build tree gets the whole package in python/stepgrad, so that it can be
# imported from there; a wheel takes the Python sources from this folder.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/stepgrad)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(stepgrad-python NB_SUPPRESS_WARNINGS NB_DOMAIN stepgrad ${sources})
stepgrad_set_options(stepgrad-python)
set_target_properties(stepgrad-python PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${package})
if(STEPGRAD_UNITY OR SKBUILD)
  set_target_properties(stepgrad-python PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
endif()
target_link_libraries(stepgrad-python PRIVATE stepgrad::stepgrad fmt::fmt)
set_source_files_properties(src/extension.cpp PROPERTIES COMPILE_DEFINITIONS
                            STEPGRAD_VERSION="${PROJECT_VERSION}")
if(LINUX)  # Another extension in the process may hold its own copy of anything we link.
  target_link_options(stepgrad-python PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/stepgrad
     stepgrad/*.py stepgrad/py.typed)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/stepgrad/${module} ${package}/${module} SYMBOLIC)
endforeach()

set(make_stubs ${PROJECT_SOURCE_DIR}/tools/make_stubs.py)
add_custom_command(OUTPUT ${package}/_C/__init__.pyi
                   COMMAND Python::Interpreter -B ${make_stubs} ${package}
                   DEPENDS stepgrad-python ${make_stubs} VERBATIM)
add_custom_target(python-package ALL DEPENDS ${package}/_C/__init__.pyi)

install(TARGETS stepgrad-python LIBRARY DESTINATION stepgrad COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${package}/_C DESTINATION stepgrad COMPONENT python EXCLUDE_FROM_ALL)

# For tools/tidy.py. Python 3.13's headers do not recognize the atomics of Clang 14.
list(TRANSFORM Python_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE flags)
list(APPEND flags -isystem${NB_DIR}/include -DSTEPGRAD_VERSION="" -D_Py_USE_GCC_BUILTIN_ATOMICS=1)
list(JOIN flags "\n" flags)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/flags.txt ${flags})
