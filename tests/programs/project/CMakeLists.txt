# A user's project, for the recipes. Its one test starts ./my_program, which needs a GPU.
cmake_minimum_required(VERSION 3.29)
project(theirs C)
enable_testing()
add_executable(starter starter.c)
add_test(NAME kernel COMMAND starter ${CMAKE_SOURCE_DIR}/my_program)
