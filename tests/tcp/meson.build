executable('tcp_test', 'tcp_test.cpp', dependencies: [tcp_btl, gtest], override_options: 'optimization=1')
