# A GoogleTest binary is named *_test; pytest finds it and runs each of its cases (conftest.py).
gtest = declare_dependency(
  dependencies: [dependency('gtest_main'), dependency('gmock'), sees['tests']])

subdir('core')
subdir('tcp')
subdir('verbs')
subdir('coll')
subdir('mpi')
subdir('launcher')
subdir('explain')
subdir('install')
