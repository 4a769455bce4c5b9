ACLOCAL_AMFLAGS = -I m4

plugin_DATA = cuda.json

# The manifest also goes beside the uninstalled library, so that it works from the build tree.
all-local: .libs/cuda.json
.libs/cuda.json: cuda.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp cuda.json $@
