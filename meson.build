project(
  'condmean-fast', 'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

subdir('src/_kernels')

install_subdir('src/condmean_fast', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
