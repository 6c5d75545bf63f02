job_needs = [base, pmix, sees['runtime']]
job_library = static_library('job', 'job.cpp', 'job_pmix.cpp', dependencies: job_needs)
job = declare_dependency(link_with: job_library, dependencies: job_needs)

runtime_needs = [job, coll, explain, self_btl, shm_btl, verbs_btl, tcp_btl]
runtime_library = static_library('runtime',
  'communicator.cpp',
  'construction.cpp',
  'directory.cpp',
  'engine.cpp',
  'explain/line.cpp',
  'explain/recorder.cpp',
  'explain/snapshot.cpp',
  'explain/threads.cpp',
  'explain/tracer.cpp',
  'explain/witness.cpp',
  'idler.cpp',
  'placement.cpp',
  'process.cpp',
  'settings.cpp',
  'transports.cpp',
  cpp_pch: precompiled,
  dependencies: runtime_needs)
runtime = declare_dependency(link_with: runtime_library, dependencies: runtime_needs)
