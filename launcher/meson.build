launcher_needs = [base, explain, hwloc, sees['launcher']]
launcher_library = static_library('launcher',
  'binding.cpp', 'channel.cpp', 'environment.cpp', 'events.cpp', 'hosts.cpp', 'messages.cpp',
  'options.cpp', 'outlet.cpp', 'pipe.cpp', 'planner.cpp', 'process.cpp', 'slurm.cpp',
  'daemon/daemon.cpp', 'daemon/gate.cpp', 'daemon/keeper.cpp', 'daemon/rank_process.cpp',
  'daemon/server.cpp',
  'explain/clocks.cpp', 'explain/inquiry.cpp', 'explain/json.cpp', 'explain/observers.cpp',
  'explain/other_mpi.cpp', 'explain/spool.cpp', 'explain/timeline.cpp', 'explain/trace.cpp',
  'head/console.cpp', 'head/head.cpp', 'head/keyboard.cpp', 'head/lines.cpp', 'head/link.cpp',
  'head/verdict.cpp',
  cpp_pch: precompiled,
  dependencies: [launcher_needs, pmix])
launcher = declare_dependency(link_with: launcher_library, dependencies: launcher_needs)

mprun = executable('mprun', 'main.cpp', dependencies: launcher, install: true)
install_man('mprun.1')
foreach name : ['mpiexec', 'mpirun']
  install_symlink(name, pointing_to: 'mprun', install_dir: get_option('bindir'))
endforeach

subdir('mpinfo')
