executable('core_test',
  'foundations.cpp', 'hostile_network.cpp', 'protocols.cpp', 'random_traffic.cpp',
  dependencies: [gtest, runtime])
executable('scenarios', 'api_scenarios.cpp', 'scenario.cpp', 'transport_scenarios.cpp',
  dependencies: [mprt, base, sees['tests']])
executable('without_cma', 'without_cma.cpp', dependencies: sees['tests'])
executable('frugal', 'frugal.cpp', dependencies: [mprt, threads, sees['tests']])
