"""Code that gives a process one more migration than the package has, as a later release would."""

LATER_FORMAT = '''
import pathlib, shutil
from divsvc.storage import schema
real_folder, later = schema.folder, pathlib.Path(scratch)
if not later.exists():
    shutil.copytree(real_folder("migrations"), later)
    (later / "versions" / "9999_later.py").write_text(f"""
from alembic import op
revision, down_revision = "9999", "{schema.revisions()[-1]}"
def upgrade():
    op.execute("ALTER TABLE divsvc_internal.results ADD COLUMN extra INTEGER")
    op.execute("UPDATE divsvc_internal.results SET extra = rank")
""")
schema.folder = lambda name: later if name == "migrations" else real_folder(name)
schema.revisions.cache_clear()
'''
