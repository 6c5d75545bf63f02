executable('member', 'member.cpp', dependencies: job)
