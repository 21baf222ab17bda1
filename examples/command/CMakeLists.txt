stepgrad_add_program(stepgrad-command ${CMAKE_CURRENT_SOURCE_DIR} command_line.cpp
                     nlohmann_json::nlohmann_json ZLIB::ZLIB)
set_target_properties(stepgrad-command PROPERTIES OUTPUT_NAME stepgrad UNITY_BUILD ${STEPGRAD_UNITY}
                      UNITY_BUILD_BATCH_SIZE 0 INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(stepgrad-command PRIVATE STEPGRAD_VERSION="${PROJECT_VERSION}")
# Its time goes to the library, and JSON compiles several times faster so.
target_compile_options(stepgrad-command PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Og>)
if(STEPGRAD_INSTALL)
  install(TARGETS stepgrad-command)
endif()
