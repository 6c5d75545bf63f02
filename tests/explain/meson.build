executable('explain_test', 'explain_test.cpp', dependencies: [gtest, launcher])
executable('situations', 'situations.cpp', '../core/scenario.cpp',
  dependencies: [mprt, base, sees['tests']],
  override_options: 'unity=off')  # Its reports name its source files.
executable('probing', 'probing.c', c_args: '-g', dependencies: mpi_abi, export_dynamic: true)
