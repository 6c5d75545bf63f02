executable('tcp_test', 'tcp_test.cpp', dependencies: [tcp_btl, gtest], override_options: 'optimization=1')
executable('talker', 'talker.cpp', dependencies: mprt, override_options: 'optimization=0')
