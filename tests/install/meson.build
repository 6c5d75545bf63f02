executable('released', 'released.cpp', dependencies: [mprt, mpi_abi], override_options: unoptimised)
