base_needs = [public_headers, fmt, threads, sees['base']]
base_library = static_library('base',
  'descriptor.cpp', 'error.cpp', 'host.cpp', 'ip.cpp', 'poller.cpp', 'random.cpp', 'text.cpp',
  dependencies: base_needs)
base = declare_dependency(link_with: base_library, dependencies: base_needs)
