project('outside', 'c', 'cpp', default_options: 'cpp_std=c++20')
mprt = dependency('mprt', version: '>= 0.1')
executable('hello_c', 'hello.c', dependencies: mprt)
executable('hello_cpp', 'hello.cpp', dependencies: mprt)
