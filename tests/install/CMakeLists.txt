# A project outside Yali's tree, for install_test.sh.
cmake_minimum_required(VERSION 3.16)
project(outside C)
find_package(Yali ${WANTED} REQUIRED)
add_executable(outside outside.c)
target_link_libraries(outside PRIVATE Yali::yali)
