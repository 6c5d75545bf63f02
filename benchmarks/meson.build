executable('bench', 'bench.c', dependencies: mpi_abi)
