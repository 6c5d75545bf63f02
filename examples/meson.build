executable('ring', 'ring.cpp', dependencies: mprt)
