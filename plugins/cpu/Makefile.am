ACLOCAL_AMFLAGS = -I m4

plugin_DATA = cpu.json

# The manifest also goes beside the uninstalled library, so that it works from the build tree.
all-local: .libs/cpu.json
.libs/cpu.json: cpu.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp cpu.json $@
