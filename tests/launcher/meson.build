executable('member', 'member.cpp', dependencies: job)
executable('exchange', 'exchange.c', dependencies: mpi_abi)
executable('launcher_test', 'launcher_test.cpp', dependencies: [gtest, launcher],
  override_options: unoptimised)
