shm_library = static_library('shm',
  'doorbell.cpp', 'lane.cpp', 'segment.cpp', 'shared_copy.cpp', 'shm.cpp',
  dependencies: btl)
shm_btl = declare_dependency(link_with: shm_library, dependencies: btl)
