cmake_minimum_required(VERSION 3.16)
project(outside C CXX)

find_package(MPI 5.0 REQUIRED)
add_executable(hello_find_mpi hello.c)
target_link_libraries(hello_find_mpi MPI::MPI_C)

find_package(mprt 0.1 REQUIRED)
add_executable(hello_c hello.c)
target_link_libraries(hello_c mprt::mpi)
add_executable(hello_cpp hello.cpp)
target_link_libraries(hello_cpp mprt::mprt)
