project('mprt', 'c', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'warning_level=2', 'buildtype=release',
                    'libdir=lib'])

add_project_arguments('-Wshadow', '-Wconversion', '-Wno-missing-field-initializers',
  '-fvisibility=hidden', '-fvisibility-inlines-hidden', '-fno-plt',
  '-DMPRT_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')

fmt = dependency('fmt')
threads = dependency('threads')
pmix = dependency('pmix', version: '>= 4.0', include_type: 'system')
hwloc = dependency('hwloc', version: '>= 2.0', include_type: 'system')
ibverbs = dependency('libibverbs')
rdmacm = dependency('librdmacm')
public_headers = declare_dependency(include_directories: 'include')
precompiled = meson.project_source_root() / 'base/pch/standard.hpp'

# The source root is on no include path. Each folder is seen through a link of its own, which only
# the folders above it are given, so an include that points upwards does not compile.
sees = {}
foreach folder : ['base', 'btl', 'pml', 'datatype', 'coll', 'explain', 'runtime', 'mpi', 'api',
                  'launcher', 'tests']
  view = meson.project_build_root() / 'views' / folder
  run_command('mkdir', '-p', view, check: true)
  run_command('ln', '-sfn', meson.project_source_root() / folder, view / folder, check: true)
  sees += {folder: declare_dependency(compile_args: '-iquote' + view)}
endforeach

subdir('include')
subdir('base')
subdir('btl')
subdir('pml')
subdir('datatype')
subdir('coll')
subdir('explain')
subdir('runtime')
subdir('mpi')
subdir('api')
subdir('lib')
subdir('launcher')
subdir('packaging')
if get_option('tests')
  subdir('examples')
  subdir('benchmarks')
  subdir('tests')
endif
