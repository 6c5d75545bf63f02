mpi_needs = [pml, datatype, sees['runtime'], sees['mpi']]
mpi_library = static_library('mpi_bindings',
  'attributes.cpp',
  'buffered.cpp',
  'completion.cpp',
  'environment.cpp',
  'errors.cpp',
  'failure.cpp',
  'info.cpp',
  'point_to_point.cpp',
  'predefined_types.cpp',
  'request.cpp',
  'state.cpp',
  'status.cpp',
  'unsupported.cpp',
  dependencies: mpi_needs)
mpi_bindings = declare_dependency(link_whole: mpi_library, dependencies: mpi_needs)
