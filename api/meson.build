api_needs = [runtime, datatype, sees['mpi'], sees['api']]
api_library = static_library('api',
  'collectives.cpp', 'comm.cpp', 'entry.cpp', 'mpi.cpp', 'point_to_point.cpp', 'request.cpp',
  'runtime.cpp', 'view.cpp',
  dependencies: api_needs)
api = declare_dependency(link_whole: api_library, dependencies: api_needs)
