# A user's project. It fetches stepgrad from STEPGRAD_URL if that is set, else finds it installed.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

if(STEPGRAD_URL)
  include(FetchContent)
  FetchContent_Declare(stepgrad GIT_REPOSITORY ${STEPGRAD_URL} GIT_TAG ${STEPGRAD_COMMIT})
  FetchContent_MakeAvailable(stepgrad)
else()
  find_package(stepgrad 0.1 REQUIRED)
endif()

add_executable(program program.cpp)
target_link_libraries(program PRIVATE stepgrad::stepgrad)
