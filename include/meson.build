install_subdir('mprt', install_dir: get_option('includedir'))
install_headers('mpi.h')
