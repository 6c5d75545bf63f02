verbs_needs = [btl, ibverbs, rdmacm, hwloc]
verbs_library = static_library('verbs_btl',
  'address.cpp', 'background.cpp', 'cache.cpp', 'connection.cpp', 'direct.cpp', 'locators.cpp',
  'mailbox.cpp', 'peer.cpp', 'port.cpp', 'rail.cpp', 'rdmacm.cpp', 'stations.cpp',
  'switchboard.cpp', 'verbs.cpp', 'watch.cpp',
  cpp_pch: precompiled,
  dependencies: verbs_needs)
verbs_btl = declare_dependency(link_with: verbs_library, dependencies: verbs_needs)
