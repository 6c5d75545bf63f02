explain_needs = [base, sees['explain']]
explain_library = static_library('explain',
  'findings.cpp', 'packets.cpp', 'picture.cpp', 'report.cpp', 'snapshot.cpp', 'words.cpp',
  dependencies: explain_needs)
explain = declare_dependency(link_with: explain_library, dependencies: explain_needs)
