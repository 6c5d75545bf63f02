self_btl = declare_dependency(
  link_with: static_library('self', 'self.cpp', dependencies: btl), dependencies: btl)
