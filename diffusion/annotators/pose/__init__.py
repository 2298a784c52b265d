"""OpenPose: finding people's bodies, hands and faces, and drawing them."""
