# Tests of the project as a whole: its objects, its documents and its programs.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

get_target_property(isas stepgrad STEPGRAD_ISAS)
set(object_groups --objects library $<TARGET_OBJECTS:stepgrad>)
foreach(isa ${isas})
  list(APPEND object_groups --objects ${isa} $<TARGET_OBJECTS:stepgrad_${isa}>)
endforeach()
add_test(NAME project/isa_symbols
         COMMAND Python3::Interpreter ${here}/isa_symbols.py --nm ${CMAKE_NM} ${object_groups}
         COMMAND_EXPAND_LISTS)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT doc_examples.cpp
                   COMMAND Python3::Interpreter ${here}/docs.py generate doc_examples.cpp ${pages}
                   DEPENDS docs.py ${pages} VERBATIM)
add_executable(test-docs doc_examples.cpp)
target_compile_options(test-docs PRIVATE -O0 -UNDEBUG)
target_link_libraries(test-docs PRIVATE stepgrad_zoo xtensor)
add_test(NAME project/docs
         COMMAND Python3::Interpreter ${here}/docs.py check $<TARGET_FILE:test-docs> ${pages})
add_test(NAME project/doc_commands
         COMMAND Python3::Interpreter -B ${here}/doc_commands.py $<TARGET_FILE:stepgrad-command> ${pages})
add_test(NAME project/doc_references COMMAND Python3::Interpreter -B ${here}/doc_references.py)
add_test(NAME project/api_page
         COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/api_page.py check)

add_test(NAME project/programs COMMAND Python3::Interpreter ${here}/programs.py)
set_tests_properties(project/programs PROPERTIES ENVIRONMENT
                     "DEMO=$<TARGET_FILE:stepgrad-demo>;BENCH=$<TARGET_FILE:stepgrad-bench>")
set_property(TEST project/programs APPEND PROPERTY ENVIRONMENT
             "ACCURACY=$<TARGET_FILE:stepgrad-accuracy>")

file(GLOB lesson_pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/course/[0-9][0-9]_*.cpp)
list(TRANSFORM lesson_pages REPLACE "\\.cpp$" ".md")
foreach(page ${lesson_pages})
  get_filename_component(name ${page} NAME_WE)
  add_test(NAME course/${name}
           COMMAND Python3::Interpreter ${here}/course.py check $<TARGET_FILE_DIR:${name}> ${page})
endforeach()

add_test(NAME project/sweep COMMAND Python3::Interpreter ${here}/sweep.py $<TARGET_FILE:stepgrad-sweep>)
add_test(NAME project/command COMMAND Python3::Interpreter -B ${here}/command.py)
set_tests_properties(project/command PROPERTIES ENVIRONMENT STEPGRAD=$<TARGET_FILE:stepgrad-command>)

add_test(NAME project/shakespeare COMMAND Python3::Interpreter ${here}/full_examples.py Shakespeare)
set_tests_properties(project/shakespeare PROPERTIES ENVIRONMENT
                     "SHAKESPEARE=$<TARGET_FILE:stepgrad-shakespeare>")
if(TARGET stepgrad-spoken-digits)
  add_test(NAME project/spoken_digits
           COMMAND Python3::Interpreter ${here}/full_examples.py SpokenDigits)
  set_tests_properties(project/spoken_digits PROPERTIES ENVIRONMENT
                       "DIGITS=$<TARGET_FILE:stepgrad-spoken-digits>")
endif()
