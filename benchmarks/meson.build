executable('bench', 'bench.c', dependencies: mpi_abi)
executable('registration', 'registration.c', dependencies: [mpi_abi, dependency('dl')],
  export_dynamic: true)
