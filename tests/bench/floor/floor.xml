<scene version="2.1.0">
  <bsdf type="itu-radio-material" id="metal">
    <string name="type" value="metal"/>
    <float name="thickness" value="0.1"/>
  </bsdf>
  <shape type="obj" id="floor">
    <string name="filename" value="floor.obj"/>
    <boolean name="face_normals" value="true"/>
    <ref id="metal" name="bsdf"/>
  </shape>
</scene>
