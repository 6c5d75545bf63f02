executable('tcp_test', 'tcp_test.cpp', dependencies: [tcp_btl, gtest],
  override_options: unoptimised)
executable('talker', 'talker.cpp', dependencies: mprt, override_options: unoptimised)
