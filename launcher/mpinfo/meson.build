mpinfo = executable('mpinfo', 'main.cpp',
  dependencies: [runtime, dependency('nlohmann_json')], install: true)
