executable('ring', 'ring.cpp', dependencies: mprt)
executable('ping_pong', 'ping_pong.cpp', dependencies: mprt)
executable('heat', 'heat.cpp', dependencies: mprt)
executable('deadlock', 'deadlock.cpp', dependencies: mprt)
