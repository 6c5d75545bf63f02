executable('coll_test',
  'agreement.cpp', 'cluster.cpp', 'models.cpp', '../core/hostile_network.cpp',
  dependencies: [gtest, coll], override_options: 'optimization=1')
executable('coll_scenarios', 'scenarios.cpp', '../core/scenario.cpp',
  dependencies: [mprt, base, sees['tests']], override_options: 'optimization=1')
